/* The gateway's tables of routes, and their handlers. serve/gateway/admission.c picks the table. */
#ifndef ESQ_SERVE_GATEWAY_ROUTES_H
#define ESQ_SERVE_GATEWAY_ROUTES_H

#include "serve/http/router.h"

/* These need no key, or check a secret of their own. */
extern const struct route open_routes[];

/* These need an API key. */
extern const struct route control_routes[];

/* Into a running sandbox: what E2B's guest daemon serves, and the guest's other ports. */
extern const struct route envd_routes[], port_routes[];

/* sandbox_routes.c */
route_fn gateway_health, gateway_create, gateway_connect, gateway_kill, gateway_set_timeout,
	gateway_refresh, gateway_pause, gateway_set_retention, gateway_set_network, gateway_fork;

/* listing.c */
route_fn gateway_list, gateway_describe;

#endif
