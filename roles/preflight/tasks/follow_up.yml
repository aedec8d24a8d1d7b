---
- name: Keep what the wait has brought to light
  ansible.builtin.set_fact:
    __gpuready_pending: "{{ __gpuready_verdict.follow_up }}"
  run_once: true

- name: Read the bindings that the operator has made
  ansible.builtin.include_tasks: read_again.yml
  when: inventory_hostname in __gpuready_pending.read_again

- name: Plan for the names that the Nodes now advertise
  ansible.builtin.include_tasks: replan.yml
  when: __gpuready_pending.permit
  vars:
    __gpuready_cluster_changed: true

- name: Permit them, and verify again
  ansible.builtin.import_tasks: converge.yml
  vars:
    __gpuready_follow_up: "{{ __gpuready_pending }}"
