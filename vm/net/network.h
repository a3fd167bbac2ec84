/* A sandbox's ways out: the proxy, the NIC of --network full, ports, or by default nothing. */
#ifndef ESQ_VM_NET_NETWORK_H
#define ESQ_VM_NET_NETWORK_H

#include "util/json.h"

struct mount_grants;
struct network;
struct policy;
struct ports;
struct proxy;
struct vm;

/* Zero is no network. Strings are borrowed; lists end with NULL and may be NULL. */
struct network_options {
	bool nic; /* a user-mode NIC, which no policy limits */
	bool proxy; /* run the proxy even with nothing to allow */
	const char *policy_file;
	const char *const
		*allow; /* origins and preset names; an item may hold several, with commas */
	const char *const
		*mirrors; /* URLs whose origins take GET and HEAD, at any unicast address */
	const char *agent_needs; /* as an item of allow: what the sandbox's agent must reach */
	const char *const *denied; /* as allow: taken out of all the above */
	const cJSON *rules; /* of a policy: then laid over them */
	const char *upstream_proxy; /* a URL or "env"; NULL reads ESQ_UPSTREAM_PROXY */
	const char *upstream_ca; /* a PEM file of further roots; NULL reads ESQ_UPSTREAM_CA */
	const char *ca_file; /* keeps the proxy's CA, made if missing; NULL for one in memory */
	const char *const *published, *const *guest_ports; /* as in vm/net/ports/spec.h */
};

bool network_needs_proxy(const struct network_options *options);

/* The document of the policy that the options give, for the caller to free. Reads no secret. */
cJSON *network_policy(const struct network_options *options, struct err *err);

/* Validates the options and reads the policy, before any VM starts. */
struct network *network_create(const struct network_options *options, struct err *err);

/*
 * The one judge of mounts against a policy, which is the current one if NULL. Refuses mounts that
 * show a secret file, and adds a pattern if they would show the key of the proxy's CA.
 */
bool network_judge_mounts(const struct network *network, struct policy *policy,
			  struct mount_grants *mounts, struct err *err);

/* Call once the guest's listeners are dropped, and before its machine ends. Accepts NULL. */
void network_destroy(struct network *network);
DEFINE_AUTO(network_destroy, struct network *)

/* Lays the policy's and the proxy's variables over env. */
void network_add_env(struct network *network, struct strlist *env);

/* The part of that which is the same under every policy; and whether there is more. */
void network_add_proxy_env(struct strlist *env);
bool network_has_policy_env(struct network *network);

/* Sets the guest up, before its first command. Call it again after each restore. */
bool network_attach(struct network *network, struct vm *vm, struct err *err);

/* The part of that which a guest's own init may undo. */
bool network_raise_nic(struct network *network, struct vm *vm, struct err *err);

bool network_has_nic(const struct network *network);

struct ports *network_ports(const struct network *network);

/* NULL if the proxy is off. Any thread may use it (vm/net/proxy/proxy.h). */
struct proxy *network_proxy(const struct network *network);

/* If the proxy refused or failed a request, fills err with the latest cause and returns false. */
bool network_all_succeeded(const struct network *network, struct err *err);

/* For a VM that is about to go, with its log: many clients hide why a CONNECT was refused. */
void network_report_refusal(const struct network *network);

/*
 * Sends HEAD to url the way a guest with these options would, but with no VM. Returns the
 * server's status, or -1 with the reason that it was not reached.
 */
int network_probe(const struct network_options *options, const char *url, int64_t timeout_ms,
		  struct err *err);

#endif
