/* The VM options that give a guest a way out. */
#ifndef ESQ_CMD_OPTIONS_NETWORK_H
#define ESQ_CMD_OPTIONS_NETWORK_H

#include "cmd/cli/command.h"

extern const struct opt_group network_option_group;

/* Commands that make an image take these too. */
/* clang-format off */
#define UPSTREAM_OPTIONS \
	{ "upstream-proxy", 0, "URL", "Go out through a company proxy; env reads HTTPS_PROXY" }, \
	{ "upstream-ca", 0, "FILE", "Also trust this CA when checking servers", COMPLETE_FILE }
/* clang-format on */

#endif
