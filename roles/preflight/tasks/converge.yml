---
- name: Work on the controller
  run_once: true
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  block:
    - name: Change the cluster
      gpuready.fleet._apply_cluster:
      register: __gpuready_applied
      when: __gpuready_plan.fleet.work | length > 0 and (__gpuready_follow_up.permit | default(true))

    - name: Follow each GPU along its chain
      gpuready.fleet._verify:
        problems: "{{ __gpuready_applied.problems | default([]) }}"
        follow_up: "{{ __gpuready_follow_up | default(omit) }}"
      register: __gpuready_verdict
