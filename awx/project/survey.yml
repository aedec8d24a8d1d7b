---
- name: Run survey
  ansible.builtin.import_playbook: gpuready.fleet.survey
