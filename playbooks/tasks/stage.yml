---
- name: Do the work, unless it waits for the host's turn
  ansible.builtin.include_role:
    name: gpuready.fleet.preflight
    tasks_from: apply.yml
  when: inventory_hostname not in __gpuready_plan.fleet.deferred

- name: Lift the cordon of an interrupted run
  ansible.builtin.include_role:
    name: gpuready.fleet.preflight
    tasks_from: uncordon.yml
  when: inventory_hostname in __gpuready_plan.fleet.uncordoning

- name: Queue the host for its turn
  ansible.builtin.group_by:
    key: __gpuready_rebooting
  when:
    - __gpuready_plan.fleet.busy[inventory_hostname]
    - inventory_hostname in __gpuready_plan.fleet.deferred or __gpuready_host.plan.reboot_owed
    - not __gpuready_host.failure
  changed_when: false
