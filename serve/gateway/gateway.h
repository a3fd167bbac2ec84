/*
 * The gateway's settings and its folder. A process is one gateway at most. They are set before any
 * thread starts, and never change.
 */
#ifndef ESQ_SERVE_GATEWAY_GATEWAY_H
#define ESQ_SERVE_GATEWAY_GATEWAY_H

#include "sandbox/spec.h"

struct gateway_limits {
	int64_t running, stored; /* sandboxes */
	int64_t ready; /* VMs for each template in use, or else pods */
	int64_t cpus, memory_mib, disk_mib; /* of each */
	int64_t total_memory_mib; /* of those that run */
	int64_t lifetime_ms; /* the furthest that a timeout may lie ahead */
};

/* For a gateway on Kubernetes. */
struct gateway_cluster {
	const char *address; /* of this process's pod */
	const char *store; /* as objects_open takes it */
	int64_t cpu_share; /* the percentage of a sandbox's CPUs that its pod requests */
};

struct gateway {
	const struct backend *backend;
	const struct documents *documents; /* NULL unless other gateways share the state */
	char *dir; /* in the state folder */
	struct strlist
		host_folders; /* the state, the cache and the like, which no caller may learn */
	char *domain; /* a guest's port is PORT-ID.DOMAIN */
	const char *address;
	uint16_t port;
	const char *tls_certificate, *tls_key; /* paths, or NULL */

	/* What the operator chose for every sandbox: machine, downloads, allow and upstream. */
	struct sandbox_spec base;
	char *base_image; /* what the template `base` is built from; NULL for esq's Debian */
	struct gateway_limits limits;
	struct gateway_cluster cluster;
};

extern struct gateway gateway;

/* Of a file or folder in the gateway's own. The caller frees it. */
char *gateway_path(const char *format, ...) PRINTF(1, 2);

#endif
