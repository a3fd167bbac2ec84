/* E2B's process service. Each of its processes is a job of the guest's (docs/jobs.md). */
#ifndef ESQ_SERVE_GATEWAY_ENVD_PROCESS_H
#define ESQ_SERVE_GATEWAY_ENVD_PROCESS_H

#include "serve/gateway/envd/process_messages.h"
#include "serve/http/request.h"

/* In process_output.c. */
route_fn process_route_start, process_route_connect;

/* In process_control.c. The last needs ROUTE_STREAMS_BODY. */
route_fn process_route_list, process_route_send_signal, process_route_update,
	process_route_close_stdin, process_route_send_input, process_route_stream_input;

#endif
