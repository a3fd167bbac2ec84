#include "serve/gateway/routes.h"

#include "serve/api/routes.h"
#include "serve/gateway/call.h"
#include "serve/gateway/envd/files.h"
#include "serve/gateway/envd/process.h"
#include "serve/gateway/templates/routes.h"

static bool refuse_volumes(struct request *request, struct err *err)
{
	return refuse_feature(request, "volumes", err);
}

static bool refuse_secrets(struct request *request, struct err *err)
{
	return refuse_feature(request, "secrets", err);
}

#define ESQ "/esq/v1/sandboxes/{}"

const struct route open_routes[] = {
	{ "/health", "GET", .handler = gateway_health },
	{ UPLOAD_ROUTE "{}/{}/{}", "PUT", .flags = ROUTE_STREAMS_BODY, .handler = gateway_upload },
	{ "/", "GET", .handler = gateway_page },
	{ "/assets/*", "GET", .handler = route_web_file },
	{ "/xterm/*", "GET", .handler = gateway_xterm_file },
	{ "/volumecontent/*", ANY_METHOD, .handler = refuse_volumes },
	{ 0 },
};

const struct route control_routes[] = {
	{ "/sandboxes", "POST", .handler = gateway_create },
	{ "/v2/sandboxes", "POST", .handler = gateway_create },
	{ "/sandboxes", "GET", .handler = gateway_list },
	{ "/v2/sandboxes", "GET", .handler = gateway_list },
	{ "/sandboxes/metrics", "GET", .handler = gateway_latest_metrics },
	{ "/sandboxes/{}", "GET", .handler = gateway_describe },
	{ "/sandboxes/{}", "DELETE", .handler = gateway_kill },
	{ "/sandboxes/{}/connect", "POST", .handler = gateway_connect },
	{ "/v2/sandboxes/{}/connect", "POST", .handler = gateway_connect },
	{ "/sandboxes/{}/timeout", "POST", .handler = gateway_set_timeout },
	{ "/sandboxes/{}/refreshes", "POST", .handler = gateway_refresh },
	{ "/sandboxes/{}/pause", "POST", .handler = gateway_pause },
	{ "/sandboxes/{}/paused-retention", "PUT", .handler = gateway_set_retention },
	{ "/sandboxes/{}/network", "PUT", .handler = gateway_set_network },
	{ "/sandboxes/{}/fork", "POST", .handler = gateway_fork },

	{ "/sandboxes/{}/snapshots", "POST", .handler = gateway_snapshot_create },
	{ "/snapshots", "GET", .handler = gateway_snapshot_list },
	{ "/templates", "GET", .handler = gateway_template_list },
	{ "/v2/templates", "GET", .handler = gateway_template_list },
	{ "/v2/templates/{}", "GET", .handler = gateway_template_get },
	{ "/templates/aliases/{}", "GET", .handler = gateway_template_alias },
	{ "/templates/tags", "POST", .handler = gateway_tag_assign },
	{ "/templates/tags", "DELETE", .handler = gateway_tag_remove },
	{ "/templates/{}/tags", "GET", .handler = gateway_tag_list },
	{ "/templates/{}/builds", "GET", .handler = gateway_template_builds },
	{ "/templates/{}", "DELETE", .handler = gateway_template_delete },
	{ "/templates/{}/{}", "DELETE", .handler = gateway_template_delete },
	{ "/v3/templates", "POST", .handler = gateway_build_create },
	{ "/templates/{}/files/{}", "GET", .handler = gateway_upload_link },
	{ "/v2/templates/{}/builds/{}", "POST", .handler = gateway_build_start,
	  .max_body = BUILD_REQUEST_MAX_BYTES },
	{ "/templates/{}/builds/{}/status", "GET", .handler = gateway_build_status },

	{ "/sandboxes/{}/metrics", "GET", .handler = gateway_metrics },
	{ "/sandboxes/{}/logs", "GET", .handler = gateway_older_logs },
	{ "/v2/sandboxes/{}/logs", "GET", .handler = gateway_logs },
	{ "/metrics", "GET", .handler = gateway_prometheus },

	{ ESQ "/health", "GET", .handler = gateway_esq_health },
	{ ESQ "/mounts", "GET", .handler = gateway_esq_mounts },
	{ ESQ "/exec", "POST", .flags = ROUTE_STREAMS_BODY, gateway_esq_exec },
	{ ESQ "/exec/ws", "GET", .flags = ROUTE_STREAMS_BODY, gateway_esq_exec_ws },
	{ ESQ "/codex", "GET", .flags = ROUTE_STREAMS_BODY, gateway_esq_codex },
	{ ESQ "/checkpoints", "GET", .handler = gateway_esq_checkpoints },
	{ ESQ "/checkpoints", "POST", .handler = gateway_esq_checkpoint },
	{ ESQ "/checkpoints/{}", "DELETE", .handler = gateway_esq_delete_checkpoint },
	{ ESQ "/revert", "POST", .handler = gateway_esq_revert },
	{ ESQ "/network/log", "GET", .handler = gateway_esq_network_log },

	{ "/page/sandboxes", "GET", .handler = gateway_page_sandboxes },
	{ "/page/sandboxes/{}/terminal", "GET", .handler = gateway_terminal },
	{ "/page/xterm", "POST", .handler = gateway_xterm_fetch },

	{ "/volumes", ANY_METHOD, .handler = refuse_volumes },
	{ "/volumes/*", ANY_METHOD, .handler = refuse_volumes },
	{ "/secrets", ANY_METHOD, .handler = refuse_secrets },
	{ "/secrets/*", ANY_METHOD, .handler = refuse_secrets },
	{ 0 },
};

const struct route envd_routes[] = {
	{ "/health", "GET", .handler = gateway_health },

	{ "/process.Process/Start", "POST", .handler = process_route_start,
	  .max_body = PROCESS_MESSAGE_MAX },
	{ "/process.Process/Connect", "POST", .handler = process_route_connect },
	{ "/process.Process/List", "POST", .handler = process_route_list },
	{ "/process.Process/SendSignal", "POST", .handler = process_route_send_signal },
	{ "/process.Process/Update", "POST", .handler = process_route_update },
	{ "/process.Process/CloseStdin", "POST", .handler = process_route_close_stdin },
	{ "/process.Process/SendInput", "POST", .handler = process_route_send_input,
	  .max_body = PROCESS_MESSAGE_MAX },
	{ "/process.Process/StreamInput", "POST", .flags = ROUTE_STREAMS_BODY,
	  .handler = process_route_stream_input },
	{ "/filesystem.Filesystem/*", "POST", .handler = route_filesystem },
	{ "/files", "GET", .handler = route_download },
	{ "/files", "POST", .flags = ROUTE_STREAMS_BODY, .handler = route_upload },
	{ 0 },
};

const struct route port_routes[] = {
	{ "*", ANY_METHOD, .flags = ROUTE_STREAMS_BODY, gateway_guest_port },
	{ 0 },
};
