/* Routes to the outside for a guest that has no network card. */
#ifndef ESQ_AGENT_NET_ROUTES_H
#define ESQ_AGENT_NET_ROUTES_H

#include <stdbool.h>

/*
 * Gives the loopback interface OWN_ADDRESS, and delivers to it all TCP and DNS that has no other
 * route. Anything else stays unreachable. False with errno set.
 */
bool routes_add(void);

#endif
