---
- name: Run teardown
  ansible.builtin.import_playbook: gpuready.fleet.teardown
