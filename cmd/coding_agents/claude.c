/* Claude Code runs each shell command through a prefix program, which is esq. */
#include "cmd/coding_agents/agents.h"
#include "cmd/coding_agents/claude_tools.h"
#include "cmd/coding_agents/presets.h"
#include "cmd/shell_prefix.h"
#include "sandbox/client.h"
#include "serve/api/discovery.h"
#include "serve/client/path_map.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"

#define PROJECT_TEMP_DIR ".esq-tmp"

static char *prefix_link(struct err *err)
{
	AUTO(free) char *self = os_self_path();

	if (!self) {
		err_sys(err, errno, "cannot find esq's own program");
		return NULL;
	}

	AUTO(free) char *dir = connect_dir("prefix", self, err);
	AUTO(free) char *link = dir ? path_join(dir, SHELL_PREFIX_NAME) : NULL;

	if (!link)
		return NULL;
	if (strstr(link, " -")) {
		err_set(err, ERR_INVALID, "Claude Code would take part of %s for an option", link);
		err_hint(err, "set XDG_STATE_HOME to a path that has no ' -' in it");
		return NULL;
	}
	if (symlink(self, link) < 0 && errno != EEXIST) {
		err_sys(err, errno, "cannot create %s", link);
		return NULL;
	}
	return take_ptr(&link);
}

cJSON *claude_settings(const char *url, const char *project, const char *temp_dir, struct err *err)
{
	AUTO(free) char *prefix = prefix_link(err);
	AUTO(free) char *in_project = path_join(project, PROJECT_TEMP_DIR);

	if (!prefix)
		return NULL;

	cJSON *settings = cJSON_CreateObject();
	cJSON *env = json_add_object(settings, "env");

	json_add_string(env, "CLAUDE_CODE_SHELL", "/bin/bash");
	json_add_string(env, "CLAUDE_CODE_SHELL_PREFIX", prefix);
	json_add_string(env, "CLAUDE_CODE_TMPDIR", temp_dir ? temp_dir : in_project);
	json_add_string(env, API_URL_VARIABLE, url);
	return settings;
}

static const char *shared_temp_dir(const cJSON *mounts)
{
	const cJSON *mount;

	cJSON_ArrayForEach(mount, mounts) {
		const char *name = json_string(json_get(mount, "name"));
		const char *path = json_string(json_get(mount, "hostPath"));

		if (name && path && streq(name, AGENT_TEMP_MOUNT) && mount_preserving(mounts, path))
			return path;
	}
	return NULL;
}

/* Each command leaves its last directory in a file, which Claude Code then reads on the host. */
static bool make_project_temp_dir(const struct target *target, struct err *err)
{
	const cJSON *mount = mount_preserving(json_get(target->health, "mounts"), target->project);
	const char *mode = json_string(json_get(mount, "mode"));
	AUTO(free) char *dir = path_join(target->project, PROJECT_TEMP_DIR);
	AUTO(free) char *ignore = path_join(dir, ".gitignore");
	struct stat info;

	if (!mode || !streq(mode, "rw") || cJSON_IsTrue(json_get(mount, "copyOnWrite"))) {
		err_set(err, ERR_CONFLICT,
			"Claude Code needs a host directory that the sandbox can write");
		return err_hint(err, "stop it, and let `esq connect claude` start one");
	}
	if (lstat(dir, &info) == 0 && !S_ISDIR(info.st_mode)) {
		err_set(err, ERR_CONFLICT, "cannot use %s: it is not a directory", dir);
		return err_hint(err, "remove it");
	}
	return make_dirs(dir, err) && write_file_atomic(ignore, "*\n", 2, 0644, err);
}

static bool guest_can_write(const cJSON *mounts, const char *path)
{
	AUTO(free) char *real = realpath(path, NULL);
	const cJSON *mount;

	cJSON_ArrayForEach(mount, mounts) {
		const char *dir = json_string(json_get(mount, "hostPath"));

		if (real && dir && mount_writes_to_host(mount) && path_is_within(real, dir))
			return true;
	}
	return false;
}

/* The prefix runs on the host, so a guest that replaced it would be out at the next command. */
static void warn_of_shared_prefix(const cJSON *mounts, const char *link)
{
	AUTO(free) char *dir = path_parent(link);

	if (guest_can_write(mounts, link))
		report_warning("esq's own program is in a folder that the guest can write, and "
			       "Claude Code runs it on the host; use a copy from elsewhere");
	if (guest_can_write(mounts, dir))
		report_warning("the guest can write %s, from which Claude Code runs a program on "
			       "the host; set XDG_STATE_HOME to a folder that is not shared",
			       dir);
}

/* In a copy-on-write project, the host would never see that file. */
static char *mount_temp_dir(const struct target *target, struct err *err)
{
	AUTO(free) char *dir = connect_dir("tmp", target->project, err);
	AUTO(free) char *real = dir ? realpath(dir, NULL) : NULL;
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	if (!real) {
		if (dir)
			err_sys(err, errno, "cannot find %s", dir);
		return NULL;
	}
	json_add_string(body, "name", AGENT_TEMP_MOUNT);
	json_add_string(body, "hostPath", real);
	json_add_string(body, "guestPath", real);

	AUTO(cJSON_Delete) cJSON *reply =
		client_request(target->client, "POST", "/esq/v1/mount", body, err);

	return reply ? take_ptr(&real) : NULL;
}

static bool configure(struct launch *launch, const struct target *target, const struct args *args,
		      struct err *err)
{
	const cJSON *mounts = json_get(target->health, "mounts");
	bool is_copy = json_get(mount_preserving(mounts, target->project), "copyOnWrite");
	const char *temp_dir = shared_temp_dir(mounts);
	AUTO(free) char *mounted = NULL;

	if (is_copy && !temp_dir && !(temp_dir = mounted = mount_temp_dir(target, err)))
		return false;

	AUTO(free) char *url =
		xasprintf(UNIX_SCHEME "%s", json_string(json_get(target->status, "socket")));
	AUTO(cJSON_Delete) cJSON *settings = claude_settings(url, target->project, temp_dir, err);
	const cJSON *variable;

	(void)args;
	if (!settings || (!temp_dir && !make_project_temp_dir(target, err)))
		return false;
	warn_of_shared_prefix(
		json_get(target->health, "mounts"),
		json_string(json_get(json_get(settings, "env"), "CLAUDE_CODE_SHELL_PREFIX")));
	cJSON_ArrayForEach(variable, json_get(settings, "env"))
		strlist_printf(&launch->env, "%s=%s", variable->string, json_string(variable));

	/* Settings files outrank the environment, and the guest can write those of the project. */
	return claude_limit_and_set(launch, target, settings, err);
}

const struct coding_agent claude_agent = {
	.name = "claude",
	.package = CLAUDE_PACKAGE,
	.shares_temp_dir = true,
	.configure = configure,
};
