---
- name: Show the result
  ansible.builtin.debug:
    msg: "{{ __gpuready_verdict.lines }}"
  run_once: true

- name: Hand the result to AWX
  ansible.builtin.set_stats:
    # The jobs and slices of a workflow overwrite each other's keys, so each also gets one of its own.
    data: >-
      {{ dict((['gpuready'] + (['job_' ~ awx_job_id ~ '_gpuready'] if awx_job_id is defined else []))
              | product([__gpuready_verdict.job_data])) }}
    aggregate: false
  run_once: true

- name: Fail
  ansible.builtin.import_tasks: fail.yml
  vars:
    __gpuready_failures: "{{ __gpuready_verdict.failures }}"
