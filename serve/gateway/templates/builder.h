/* The process that runs one build of a template. */
#ifndef ESQ_SERVE_GATEWAY_TEMPLATES_BUILDER_H
#define ESQ_SERVE_GATEWAY_TEMPLATES_BUILDER_H

#include "serve/gateway/templates/launch.h"

#define BUILD_TIMEOUT_MS (4 * 3600 * INT64_C(1000))
#define BUILD_LOG_MAX_BYTES (4 * MIB)

/* What E2B's SDKs start from unless they are told otherwise. Here it means `base`. */
#define E2B_BASE_IMAGE "e2bdev/base"

/* For a program that was started with TEMPLATE_BUILDER_ARG. It may end the process. */
bool template_builder_main(void);

#endif
