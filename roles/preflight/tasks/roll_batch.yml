---
- name: Roll this batch, unless an earlier host did not come back as planned
  ansible.builtin.include_tasks: roll.yml
  when: inventory_hostname in __gpuready_batch and hostvars.localhost.__gpuready_halted is undefined
