---
- name: Change the cluster, and verify
  ansible.builtin.import_tasks: converge.yml

- name: Follow up
  ansible.builtin.include_tasks: follow_up.yml
  when: __gpuready_verdict.follow_up is defined

- name: Report
  ansible.builtin.import_tasks: report.yml
