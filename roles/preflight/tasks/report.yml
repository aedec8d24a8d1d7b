---
- name: Show the result
  ansible.builtin.debug:
    msg: "{{ __gpuready_verdict.lines }}"
  run_once: true

- name: Hand the result to AWX
  ansible.builtin.set_stats:
    data:
      gpuready: "{{ __gpuready_verdict.job_data }}"
    aggregate: false
  run_once: true

- name: Fail
  ansible.builtin.import_tasks: fail.yml
  vars:
    __gpuready_failures: "{{ __gpuready_verdict.failures }}"
