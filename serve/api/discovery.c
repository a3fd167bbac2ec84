#include "serve/api/discovery.h"

#include "serve/api/routes.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/desktop/desktop.h"
#include "vm/mounts/hiding.h"
#include "vm/mounts/mounts.h"

static void describe_mounts(struct vm *vm, cJSON *object)
{
	mounts_describe(vm_mounts(vm), json_add_array(object, "mounts"));
}

void describe_network(struct vm *vm, cJSON *object)
{
	const struct network *network = vm_info(vm)->network;
	bool lost = wait_fd(vm_failure_fd(vm), POLLIN, now_ms());

	json_add_bool(object, "network", network_has_nic(network));
	json_add_bool(object, "proxyEnabled", network_proxy(network));
	if (network_proxy(network))
		json_add_string(object, "proxyTransport", lost ? "disconnected" : "connected");
}

static void describe_sandbox(struct vm *vm, cJSON *object)
{
	const struct vm_info *info = vm_info(vm);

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
	if (info->image->user)
		json_add_string(object, "defaultUser", info->image->user);
	json_add_int(object, "activeCommands", vm_active_processes(vm));
	if (desktop_exists(vm))
		json_add_bool(object, "display", true);
	if (mounts_hide_files(vm_mounts(vm)))
		json_add_bool(object, "hidesFiles", true);
	describe_mounts(vm, object);
	describe_network(vm, object);
}

cJSON *describe_server(struct server *server, struct vm *vm)
{
	cJSON *line = cJSON_CreateObject();

	if (server_port(server))
		json_add_string(line, "event", "listening");
	server_describe(server, line);
	describe_sandbox(vm, line);
	if (json_get(line, "url") && network_proxy(vm_info(vm)->network)) {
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
	describe_sandbox(request->lease.vm, health);
	return reply_json(request, health);
}

bool route_mounts(struct request *request, struct err *err)
{
	cJSON *mounts = cJSON_CreateObject();

	(void)err;
	describe_mounts(request->lease.vm, mounts);
	return reply_json(request, mounts);
}
