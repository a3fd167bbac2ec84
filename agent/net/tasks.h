/* Each of these may be repeated. */
#ifndef ESQ_AGENT_NET_TASKS_H
#define ESQ_AGENT_NET_TASKS_H

/* trust-ca PEM: writes the files of mux/guest_network.h, none of them on the disk. */
int trust_ca_task(int argc, char **argv);

/* raise-nic: gives the user-mode NIC its address, route and resolver. */
int raise_nic_task(int argc, char **argv);

#endif
