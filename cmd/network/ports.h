/* The subcommands of `esq network` that deal with ports. */
#ifndef ESQ_CMD_NETWORK_PORTS_H
#define ESQ_CMD_NETWORK_PORTS_H

#include "cmd/cli/command.h"
#include "sandbox/client.h"

extern const struct command network_status_command, network_forward_command,
	network_auth_port_command, network_close_auth_port_command;

#define DEFAULT_AUTH_PORT 1455

/*
 * Carries a browser's sign-in redirect to the guest. ERR_CONFLICT if the host's port is taken; with
 * replace, another sandbox's auth port gives way. Returns {"ports": [...]} for the caller to free.
 */
cJSON *open_auth_port(const struct client *client, uint16_t host_port, uint16_t guest_port,
		      bool replace, struct err *err);

#endif
