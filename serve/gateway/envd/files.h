/* The handlers of E2B's filesystem service and of /files. */
#ifndef ESQ_SERVE_GATEWAY_ENVD_FILES_H
#define ESQ_SERVE_GATEWAY_ENVD_FILES_H

#include "serve/http/request.h"

route_fn route_filesystem; /* filesystem.c; the method is the path's tail */
route_fn route_download; /* download.c */
route_fn route_upload; /* upload.c; with ROUTE_STREAMS_BODY */

#endif
