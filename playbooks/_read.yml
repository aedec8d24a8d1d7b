---
# The plays behind survey and doctor. Nothing here writes to a host or to the cluster.
- name: Find the hosts
  ansible.builtin.import_playbook: _find.yml

- name: Read the fleet, and report
  hosts: "{{ gpuready_hosts | default(__gpuready_group | default('gpu_nodes')) }}"
  gather_facts: false
  become: true
  strategy: linear
  tasks:
    - name: Learn what the cluster uses its GPUs for
      gpuready.fleet._observe:
      register: __gpuready_observed
      run_once: true
      delegate_to: localhost
      vars: &on_controller
        ansible_become: false
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

    - name: Read the host, or account for it
      block:
        - name: Read the host
          gpuready.fleet._examine:
            scope: "{{ __gpuready_scope }}"
          register: __gpuready_host
      rescue:
        - name: Account for the host
          ansible.builtin.import_role:
            name: gpuready.fleet.preflight
            tasks_from: unread.yml

    - name: Put it all together
      gpuready.fleet._diagnose:
      register: __gpuready_verdict
      run_once: true
      delegate_to: localhost
      vars: *on_controller

    - name: Report
      ansible.builtin.import_role:
        name: gpuready.fleet.preflight
        tasks_from: report.yml
