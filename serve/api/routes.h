/* The route table. A new route is a row in routes.c, a name here, and a handler in its own file. */
#ifndef ESQ_SERVE_API_ROUTES_H
#define ESQ_SERVE_API_ROUTES_H

#include "sandbox/owner.h"
#include "serve/http/router.h"

/* For server_open. */
extern const struct route owner_routes[];

static inline struct grants *request_grants(const struct request *request)
{
	return server_owner(request->server)->grants;
}

/* The sandbox's proxy; without one, NULL and ERR_NOT_FOUND. */
struct proxy *request_proxy(const struct request *request, struct err *err); /* proxy_routes.c */
route_fn route_network_status, route_publish, route_unpublish, route_hold_ports; /* port_routes.c */
route_fn route_users, route_add_user, route_remove_user; /* user_routes.c */
route_fn route_jobs; /* job_routes.c */
route_fn route_tunnel; /* tunnel.c */
route_fn route_usage; /* usage_routes.c */

route_fn route_health, route_mounts; /* discovery.c */
route_fn route_exec; /* exec.c */
route_fn route_exec_ws; /* exec_ws.c */
route_fn route_status, route_ping, route_stop, route_open_port,
	route_close_port; /* owner_routes.c */
route_fn route_checkpoint_list, route_checkpoint_take, route_checkpoint_delete, route_revert,
	route_pause, route_save, route_fork; /* history_routes.c */
route_fn route_codex; /* codex/connection.c */
route_fn route_files; /* file_routes.c */
route_fn route_envd_files; /* envd_routes.c */
route_fn route_mount, route_unmount, route_update, route_copy; /* mount_routes.c */
route_fn route_diff, route_page_diff, route_apply, route_discard, route_commits,
	route_keep; /* review_routes.c */
route_fn route_process; /* process_session.c */
route_fn route_proxy_api, route_network_log, route_network_allow, route_network_deny,
	route_network_keys; /* proxy_routes.c */
route_fn route_desktop_size, route_desktop_position, route_desktop_screenshot,
	route_desktop_action; /* desktop_routes.c */
route_fn route_terminal_page, route_proxy_page, route_desktop_page, route_web_file; /* pages.c */
route_fn route_xterm_file, route_xterm_fetch; /* pages.c */

#endif
