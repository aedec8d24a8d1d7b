---
- name: Put the hosts into batches
  gpuready.fleet._reboot_order:
  register: __gpuready_reboot_order
  run_once: true
  listen: Reboot for gpuready.fleet

- name: Go on with the plan of the role that asked
  ansible.builtin.set_fact:
    __gpuready_host: "{{ __gpuready_reboot_request.host }}"
    __gpuready_plan: "{{ __gpuready_reboot_request.plan }}"
    __gpuready_reboot_request: null
  listen: Reboot for gpuready.fleet

- name: Reboot in batches
  ansible.builtin.include_tasks: reboot_batch.yml
  loop: "{{ __gpuready_reboot_order.batches }}"
  loop_control:
    loop_var: __gpuready_batch
  listen: Reboot for gpuready.fleet

- name: Fail if a host did not come back as planned
  ansible.builtin.fail:
    msg: >-
      {{ __gpuready_host.trouble if __gpuready_host.rebooted
         else 'Not rebooted, because ' ~ hostvars.localhost.__gpuready_halted ~ ' did not come back as planned.' }}
  when: __gpuready_host.trouble | length > 0 if __gpuready_host.rebooted else hostvars.localhost.__gpuready_halted is defined
  listen: Reboot for gpuready.fleet
