/* The handlers of E2B's routes for templates, builds and snapshots. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_ROUTES_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_ROUTES_H

#include "serve/http/request.h"

#define BUILD_REQUEST_MAX_BYTES MIB

/* Then come the name of a key's folder, a hash and an expiry. A token lets it in, and no key. */
#define UPLOAD_ROUTE "/templates/uploads/"

/* template_routes.c */
route_fn gateway_template_list, gateway_template_get, gateway_template_delete,
	gateway_template_alias, gateway_template_builds, gateway_tag_list, gateway_tag_assign,
	gateway_tag_remove;

/* build_routes.c */
route_fn gateway_build_create, gateway_build_start, gateway_build_status, gateway_upload_link,
	gateway_upload;

/* snapshot_routes.c */
route_fn gateway_snapshot_create, gateway_snapshot_list;

#endif
