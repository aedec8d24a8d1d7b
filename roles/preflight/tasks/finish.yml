---
- name: Change the cluster, and verify
  ansible.builtin.import_tasks: converge.yml

- name: Follow up
  ansible.builtin.include_tasks: follow_up.yml
  when: __gpuready_verdict.follow_up is defined

- name: Show the result
  ansible.builtin.debug:
    msg: "{{ __gpuready_verdict.lines }}"
  run_once: true

- name: Fail
  ansible.builtin.import_tasks: fail.yml
  vars:
    __gpuready_failures: "{{ __gpuready_verdict.failures }}"
