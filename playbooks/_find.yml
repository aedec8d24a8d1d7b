---
- name: Find the GPU hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fail if there are none
      ansible.builtin.fail:
        msg: No host matches {{ __gpuready_pattern }}. Put the hosts in the group gpu_nodes, or pass -e gpuready_hosts=PATTERN.
      when:
        - query('ansible.builtin.inventory_hostnames', __gpuready_pattern) | length == 0
        - __gpuready_may_be_empty is undefined
      vars:
        __gpuready_pattern: "{{ gpuready_hosts | default(__gpuready_group | default('gpu_nodes')) }}"
