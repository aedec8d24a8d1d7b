---
- name: Reboot the hosts that owe it, where gpuready_reboot allows it
  ansible.builtin.import_playbook: gpuready.fleet.hosts
