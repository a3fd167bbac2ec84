#include "serve/api/discovery.h"

#include "serve/api/routes.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/desktop/desktop.h"
#include "vm/mounts/hiding.h"
#include "vm/mounts/mounts.h"

static void describe_mounts(struct sandbox *sandbox, cJSON *object)
{
	mounts_describe(sandbox_mounts(sandbox), json_add_array(object, "mounts"));
}

void describe_network(struct sandbox *sandbox, cJSON *object)
{
	const struct network *network = sandbox_info(sandbox)->network;
	bool lost = wait_fd(sandbox_failure_fd(sandbox), POLLIN, now_ms());

	json_add_bool(object, "network", network_has_nic(network));
	json_add_bool(object, "proxyEnabled", network_proxy(network));
	if (network_proxy(network))
		json_add_string(object, "proxyTransport", lost ? "disconnected" : "connected");
}

static void describe_sandbox(struct sandbox *sandbox, cJSON *object)
{
	const struct sandbox_info *info = sandbox_info(sandbox);

	json_add_string(object, "status", "ready");
	json_add_string(object, "backend", "quicksand");
	json_add_string(object, "server", "esq " ESQ_VERSION);
	if (info->name)
		json_add_string(object, "name", info->name);
	json_add_string(object, "architecture", info->image->arch->name);
	json_add_string(object, "image", info->image->label);
	json_add_string(object, "accelerator", info->accelerator);
	json_add_string(object, "shell", info->shell);
	json_add_string(object, "defaultCwd", info->default_cwd);
	json_add_int(object, "activeCommands", sandbox_active_processes(sandbox));
	if (desktop_exists(sandbox))
		json_add_bool(object, "display", true);
	if (mounts_hide_files(sandbox_mounts(sandbox)))
		json_add_bool(object, "hidesFiles", true);
	describe_mounts(sandbox, object);
	describe_network(sandbox, object);
}

cJSON *describe_server(struct server *server, struct sandbox *sandbox)
{
	cJSON *line = cJSON_CreateObject();

	if (server_port(server))
		json_add_string(line, "event", "listening");
	server_describe(server, line);
	describe_sandbox(sandbox, line);
	if (json_get(line, "url") && network_proxy(sandbox_info(sandbox)->network)) {
		AUTO(free) char *url = xasprintf("%s/proxy", json_string(json_get(line, "url")));

		json_add_string(line, "proxyManagementUrl", url);
	}
	return line;
}

cJSON *describe_save(const char *path)
{
	cJSON *save = cJSON_CreateObject();

	json_add_string(save, "path", path);
	json_add_int(save, "bytes", (int64_t)tree_size(path));
	return save;
}

bool mount_writes_to_host(const cJSON *mount)
{
	const char *mode = json_string(json_get(mount, "mode"));

	return mode && streq(mode, "rw") && !cJSON_IsTrue(json_get(mount, "copyOnWrite"));
}

bool route_health(struct request *request, struct err *err)
{
	cJSON *health = cJSON_CreateObject();

	(void)err;
	describe_sandbox(request->lease.sandbox, health);
	return reply_json(request, health);
}

bool route_mounts(struct request *request, struct err *err)
{
	cJSON *mounts = cJSON_CreateObject();

	(void)err;
	describe_mounts(request->lease.sandbox, mounts);
	return reply_json(request, mounts);
}
