---
# The plays behind site, hosts, cluster and minikube. The scope decides what the plan holds; a task without work is skipped.
- name: Find the GPU hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Fail if there are none
      ansible.builtin.fail:
        msg: No host matches {{ __gpuready_pattern }}. Put the hosts in the group gpu_nodes, or pass -e gpuready_hosts=PATTERN.
      when: query('ansible.builtin.inventory_hostnames', __gpuready_pattern) | length == 0
      vars:
        __gpuready_pattern: "{{ gpuready_hosts | default('gpu_nodes') }}"

- name: Plan, and stage the hosts
  hosts: "{{ gpuready_hosts | default('gpu_nodes') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Plan
      ansible.builtin.import_role:
        name: gpuready.fleet.preflight
        tasks_from: plan.yml

    - name: Stage the hosts that have work
      ansible.builtin.include_tasks: tasks/stage.yml
      when: inventory_hostname in __gpuready_plan.fleet.busy

- name: Reboot a canary, then batches
  # The group is in the order in which its hosts answered; the intersection keeps the inventory's.
  hosts: >-
    {{ [gpuready_hosts | default('gpu_nodes'), '&__gpuready_rebooting'] | flatten
       if '__gpuready_rebooting' in groups | default({}) else '!all' }}
  gather_facts: false
  become: true
  # A play's keywords see no group variables, so the size comes from the plan.
  serial:
    - 1
    - >-
      {{ hostvars[groups.__gpuready_rebooting[0]].__gpuready_plan.fleet.batch_size
         if '__gpuready_rebooting' in groups | default({}) else 1 }}
  tasks:
    - name: Reboot, unless an earlier host did not come back as planned
      ansible.builtin.include_role:
        name: gpuready.fleet.preflight
        tasks_from: reboot.yml
      when:
        - __gpuready_plan.fleet.busy[inventory_hostname] | default(false)
        - hostvars.localhost.__gpuready_halted is undefined

# Cluster work is done here, not in a play on localhost, which --limit would skip.
- name: Prepare the cluster, and verify
  hosts: "{{ gpuready_hosts | default('gpu_nodes') }}"
  gather_facts: false
  become: true
  tasks:
    - name: Plan again
      ansible.builtin.import_role:
        name: gpuready.fleet.preflight
        tasks_from: replan.yml

    - name: Change the cluster, verify and report
      ansible.builtin.import_role:
        name: gpuready.fleet.preflight
        tasks_from: finish.yml
