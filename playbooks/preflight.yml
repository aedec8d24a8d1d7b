---
- name: Find the hosts
  ansible.builtin.import_playbook: _find.yml

- name: Report what site would do, and everything that would stop it
  hosts: "{{ gpuready_hosts | default('gpu_nodes') }}"
  gather_facts: false
  become: true
  strategy: linear
  check_mode: true
  vars:
    __gpuready_scope: site
  tasks:
    - name: Plan and report
      ansible.builtin.import_role:
        name: gpuready.fleet.preflight
        tasks_from: cluster_role.yml
