---
# For this batch's Nodes, while they are still cordoned. It is a partial run like any other.
- name: Work on the controller
  run_once: true
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  block:
    - name: Plan the Nodes' new workload
      gpuready.fleet._plan:
        hosts_done: true
        moving: true
      register: __gpuready_move

    - name: Relabel the Nodes
      gpuready.fleet._apply_cluster:
        moving: true
      register: __gpuready_applied

    - name: Wait until they advertise their GPUs
      gpuready.fleet._verify:
        moving: true
        problems: "{{ __gpuready_applied.problems }}"
      register: __gpuready_moved

- name: Record the failure
  ansible.builtin.include_tasks: read_again.yml
  when: inventory_hostname in __gpuready_moved.problems
  vars:
    __gpuready_results: [{problem: "{{ __gpuready_moved.problems[inventory_hostname] }}"}]
