---
# Under sandboxing the operator replaces no driver pod itself.
- name: Drain the Node, and replace its driver pod
  gpuready.fleet._node_drain:
    node: "{{ __gpuready_plan.fleet.nodes[inventory_hostname] }}"
    state: renewed
    turn: {drain: "{{ __gpuready_host.plan.drain }}", mig_profile: null, hold: false}
    timeout: "{{ __gpuready_plan.fleet.wait_timeout }}"
  register: __gpuready_renewal
  ignore_errors: true
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Read which driver is loaded
  gpuready.fleet._discover:
    results: "{{ [__gpuready_renewal] }}"
  register: __gpuready_host

- name: Check the version, and wait until the Nodes advertise their GPUs
  gpuready.fleet._verify:
    rolled: "{{ __gpuready_batch }}"
  register: __gpuready_rolled
  run_once: true
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Record the failure
  ansible.builtin.include_tasks: read_again.yml
  when: inventory_hostname in __gpuready_rolled.problems and not __gpuready_host.trouble
  vars:
    __gpuready_results: [{problem: "{{ __gpuready_rolled.problems[inventory_hostname] }}"}]

- name: Put the Node back into service
  ansible.builtin.include_tasks: uncordon.yml
  when: not __gpuready_host.trouble

- name: Halt the later batches
  ansible.builtin.set_fact:
    __gpuready_halted: "{{ inventory_hostname }}"
  delegate_to: localhost
  delegate_facts: true
  when: __gpuready_host.trouble | length > 0
