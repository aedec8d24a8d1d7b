---
- name: Run doctor
  ansible.builtin.import_playbook: gpuready.fleet.doctor
