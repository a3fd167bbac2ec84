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

/* ports.c */
route_fn gateway_guest_port;

/* metrics.c and logs.c */
route_fn gateway_metrics, gateway_latest_metrics, gateway_prometheus, gateway_logs,
	gateway_older_logs;

/* esq_routes.c */
route_fn gateway_esq_health, gateway_esq_mounts, gateway_esq_exec, gateway_esq_exec_ws,
	gateway_esq_codex, gateway_esq_network_log, gateway_esq_checkpoints, gateway_esq_checkpoint,
	gateway_esq_delete_checkpoint, gateway_esq_revert;

/* page.c */
route_fn gateway_page, gateway_page_sandboxes, gateway_terminal, gateway_xterm_file,
	gateway_xterm_fetch;

#endif
