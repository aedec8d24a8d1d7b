---
- name: Find the hosts
  ansible.builtin.import_playbook: _find.yml

- name: Check that each GPU is bound, advertised and permitted
  hosts: "{{ gpuready_hosts | default('gpu_nodes') }}"
  gather_facts: false
  become: true
  strategy: linear
  roles:
    - gpuready.fleet.verify
