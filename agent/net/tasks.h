#ifndef ESQ_AGENT_NET_TASKS_H
#define ESQ_AGENT_NET_TASKS_H

#define RESOLVER_FILE "/etc/resolv.conf"

/* raise-nic: gives the user-mode NIC its address, route and resolver. It may be repeated. */
int raise_nic_task(int argc, char **argv);

#endif
