---
- name: Keep what the wait has brought to light
  ansible.builtin.set_fact:
    __gpuready_pending: "{{ __gpuready_verdict.follow_up }}"
  run_once: true

- name: Read what the operator has bound and loaded
  ansible.builtin.include_tasks: read_again.yml
  when: inventory_hostname in __gpuready_pending.read

- name: Roll the operator's new driver, a canary and then batches
  ansible.builtin.include_tasks: roll_batch.yml
  loop: "{{ __gpuready_pending.roll }}"
  loop_control:
    loop_var: __gpuready_batch

- name: Plan for the names that the Nodes now advertise
  ansible.builtin.include_tasks: replan.yml
  when: __gpuready_pending.permit
  vars:
    __gpuready_cluster_changed: true

- name: Permit them, and verify again
  ansible.builtin.import_tasks: converge.yml
  vars:
    __gpuready_follow_up: "{{ __gpuready_pending }}"

- name: Follow up on that
  ansible.builtin.include_tasks: follow_up.yml
  when: __gpuready_verdict.follow_up is defined
