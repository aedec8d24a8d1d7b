---
- name: Run survey
  ansible.builtin.import_playbook: gpuready.fleet.survey
  vars:
    __gpuready_may_be_empty: true
