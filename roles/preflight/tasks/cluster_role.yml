---
# What every cluster role does when it is used alone. The plan of verify holds no work.
- name: Make any reboot that an earlier role asked for
  ansible.builtin.meta: flush_handlers

- name: Check the hosts and the cluster
  ansible.builtin.import_tasks: plan.yml

- name: Do the work, and report
  ansible.builtin.import_tasks: finish.yml
