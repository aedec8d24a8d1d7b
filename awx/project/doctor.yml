---
- name: Run doctor
  ansible.builtin.import_playbook: gpuready.fleet.doctor
  vars:
    __gpuready_may_be_empty: true
