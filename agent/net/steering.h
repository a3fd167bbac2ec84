/*
 * A BPF program that the kernel asks before it looks for a listener. It goes by the address, so the
 * guest's servers keep every port and get none of what is meant for the outside.
 */
#ifndef ESQ_AGENT_NET_STEERING_H
#define ESQ_AGENT_NET_STEERING_H

#include <stdbool.h>

/* Hands these sockets all TCP and DNS for addresses that are not the guest's. False with errno. */
bool steering_start(int tcp_listener, int dns_socket);

/* Tells the program which addresses the guest has now. */
void steering_list_own_addresses(void);

#endif
