---
- name: Remove what the collection added to the hosts and the cluster
  ansible.builtin.import_playbook: _run.yml
  vars:
    __gpuready_scope: teardown
