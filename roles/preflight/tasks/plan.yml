---
- name: Read the host, or account for it
  block:
    - name: Read the host
      gpuready.fleet._discover:
        scope: "{{ __gpuready_scope }}"
      register: __gpuready_host
  rescue:
    - name: Account for the host
      ansible.builtin.import_tasks: unread.yml

- name: Plan the run
  gpuready.fleet._plan:
  register: __gpuready_plan
  run_once: true
  delegate_to: localhost
  vars:
    ansible_become: false
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Show the findings
  ansible.builtin.debug:
    msg: "{{ __gpuready_plan.lines }}"
  when: __gpuready_plan.lines | length > 0
  run_once: true
