#include "serve/mcp/reach.h"

#include "serve/api/discovery.h"
#include "serve/mcp/tool.h"
#include "vm/net/network.h"

static void add_mount(cJSON *mounts, const char *guest, const char *host, const char *mode)
{
	cJSON *mount = json_add_object(mounts, NULL);

	json_add_string(mount, "guestPath", guest);
	json_add_string(mount, "hostPath", host);
	json_add_string(mount, "mode", mode);
}

/* A rule's credential says where a secret is kept, which is not for the model. */
static void add_network(cJSON *reach, bool has_card, const cJSON *rules)
{
	cJSON *allowed = json_add_array(reach, "allow");
	const cJSON *rule;

	cJSON_ArrayForEach(rule, rules) {
		cJSON *copy = json_add(allowed, NULL, cJSON_Duplicate(rule, true));

		cJSON_DeleteItemFromObjectCaseSensitive(copy, "credential");
	}
	json_add_bool(reach, "fullNetwork", has_card);
}

cJSON *reach_of_client(const struct client *client, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *health = client_request(client, "GET", "/health", NULL, err);
	AUTO(cJSON_Delete) cJSON *network =
		health ? client_request(client, "GET", "/esq/v1/network", NULL, err) : NULL;

	if (!network)
		return NULL;

	cJSON *reach = cJSON_CreateObject(), *mounts = json_add_array(reach, "mounts");
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(health, "mounts"))
		add_mount(mounts, json_string(json_get(mount, "guestPath")),
			  json_string(json_get(mount, "hostPath")),
			  json_get(mount, "copyOnWrite") ? "cow"
			  : mount_writes_to_host(mount)  ? "rw"
							 : "ro");
	add_network(reach, cJSON_IsTrue(json_get(network, "network")), json_get(network, "allow"));
	return reach;
}

cJSON *reach_of_spec(const struct sandbox_spec *spec, const struct vm_options *options,
		     struct err *err)
{
	AUTO(cJSON_Delete) cJSON *policy = network_policy(&options->network, err);

	if (!policy)
		return NULL;

	cJSON *reach = cJSON_CreateObject(), *mounts = json_add_array(reach, "mounts");

	for (size_t i = 0; i < spec->grants.mounts.count; i++) {
		const struct mount_spec *mount = &spec->grants.mounts.items[i];

		add_mount(mounts, mount->targets.items[0], mount->host_path,
			  mount_mode_name(mount));
	}
	add_network(reach, options->network.nic, json_get(policy, "allow"));
	return reach;
}

static bool describe_sandbox(struct tool_call *call, struct err *err)
{
	cJSON *reach = reach_of_client(call->client, err);

	if (!reach)
		return false;
	cJSON_Delete(call->facts);
	call->facts = reach;
	return tool_show_facts(call);
}

const struct tool tool_describe_sandbox = {
	.name = "describe_sandbox",
	.title = "Show what the VM can reach",
	.description = "Returns JSON with the host folders and network addresses that the user "
		       "shares with the VM now.",
	.arguments = (const struct tool_argument[]){ { 0 } },
	.read_only = true,
	.run = describe_sandbox,
};
