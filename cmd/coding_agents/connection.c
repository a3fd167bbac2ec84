#include "cmd/coding_agents/connection.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "cmd/lifecycle/named.h"
#include "cmd/lifecycle/review_client.h"
#include "cmd/options/config.h"
#include "cmd/options/sbx.h"
#include "cmd/options/vm.h"
#include "sandbox/presence.h"
#include "sandbox/spec_file.h"
#include "sandbox/unnamed.h"
#include "serve/client/path_map.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/mounts/spec.h"

/* In the directory of an owner that is to end, or close its port, with its last connection. */
#define PRESENCE_FILE "agents.lock"

static void forget_sandbox(struct agent_connection *connection)
{
	client_free(take_ptr(&connection->client));
	cJSON_Delete(take_ptr(&connection->status));
	cJSON_Delete(take_ptr(&connection->health));
}

/* Takes the client. */
static bool visit(struct agent_connection *connection, struct client *client, struct err *err)
{
	forget_sandbox(connection);
	connection->client = client;
	if (!(connection->health = client_request(client, "GET", "/health", NULL, err)) ||
	    !(connection->status = client_request(client, "GET", "/esq/v1/status", NULL, err)))
		return false;
	if (mount_preserving(json_get(connection->health, "mounts"), connection->project))
		return true;
	err_set(err, ERR_CONFLICT, "the sandbox does not have %s at that same path",
		connection->project);
	return err_hint(err, "mount it there, as with --mount-rw . --preserve-paths");
}

static bool lies_within(const char *path, const char *dir)
{
	AUTO(free) char *real_path = realpath(path, NULL);
	AUTO(free) char *real_dir = realpath(dir, NULL);

	return real_path && real_dir && path_is_within(real_path, real_dir);
}

static bool user_mounts_project(const struct args *args, const char *project)
{
	for (size_t i = 0; i < args->given_count; i++) {
		const struct given_opt *given = &args->given[i];
		AUTO(mount_words_release) struct mount_words words = { 0 };

		if (given->group == &mount_option_group && given->value &&
		    mount_words_parse(&words, given->value, &(struct err){ 0 }) &&
		    lies_within(project, words.path))
			return true;
	}
	return false;
}

static bool add_own_mount(struct sandbox_spec *spec, const char *name, const char *path,
			  struct err *err)
{
	AUTO(free) char *text = xasprintf("%s=%s:%s", name, path, path);

	return spec_take_mount(spec, "mount-rw", text, err);
}

static bool add_project_mount(struct sandbox_spec *spec, const struct args *args,
			      const char *project, struct err *err)
{
	if (user_mounts_project(args, project)) {
		spec->grants.preserve_paths = SWITCH_ON;
		return true;
	}
	if (getenv("HOME") && lies_within(getenv("HOME"), project)) {
		err_set(err, ERR_INVALID, "sharing %s would give the guest all of your home",
			project);
		return err_hint(err,
				"run this in a project's directory, or insist with --mount-rw .");
	}
	return add_own_mount(spec, "project", project, err);
}

static bool add_temp_mount(struct sandbox_spec *spec, const char *project, struct err *err)
{
	AUTO(free) char *dir = connect_dir("tmp", project, err);
	AUTO(free) char *real = dir ? realpath(dir, NULL) : NULL;

	return real ? add_own_mount(spec, AGENT_TEMP_MOUNT, real, err)
		    : dir && err_sys(err, errno, "cannot find %s", dir);
}

static struct client *start_server(const struct coding_agent *agent, const struct args *typed,
				   const char *project, struct err *err)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	const struct args *args = with_config(typed, err);

	if (!args || !spec_from_settings(&spec, args, err) ||
	    !add_project_mount(&spec, args, project, err) ||
	    !spec_take_mounts(&spec, args, true, err) ||
	    (agent->shares_temp_dir && !add_temp_mount(&spec, project, err)))
		return NULL;

	AUTO(cJSON_Delete) cJSON *description =
		start_unnamed(&spec, &(struct start_options){ .opens_port = true }, err);
	const char *socket = json_string(json_get(description, "socket"));
	AUTO(free) char *dir = socket ? path_parent(socket) : NULL;

	return dir ? client_new(dir) : NULL;
}

static bool take_presence(struct agent_connection *connection, bool is_new, bool keep,
			  struct err *err)
{
	AUTO(free) char *path = path_join(connection->client->dir, PRESENCE_FILE);

	if (keep)
		unlink(path);
	if (keep || (!is_new && !path_exists(path)))
		return true;
	connection->presence = lock_file(path, LOCK_SH, err);
	return connection->presence >= 0;
}

static bool start_sandbox(struct agent_connection *connection, const struct coding_agent *agent,
			  const struct args *args, bool keep, struct err *err)
{
	struct client *client = start_server(agent, args, connection->project, err);

	if (!client)
		return false;
	if (visit(connection, client, err) && take_presence(connection, true, keep, err))
		return true;
	client_stop(client, false, &(struct err){ 0 });
	return false;
}

static bool find_unnamed(struct agent_connection *connection, const struct strlist *dirs)
{
	for (size_t i = 0; i < dirs->count; i++)
		if (visit(connection, client_new(dirs->items[i]), &(struct err){ 0 }))
			return true;
	if (dirs->count)
		report_note("the server of this directory lacks the project at its own path, so "
			    "another is started");
	return false;
}

static bool open_port(struct agent_connection *connection, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_int(body, "port", 0);
	cJSON_Delete(connection->status);
	connection->status = client_request(connection->client, "POST", "/esq/v1/port", body, err);
	return connection->status != NULL;
}

static bool join_named(struct agent_connection *connection, const char *name,
		       const struct coding_agent *agent, bool keep, struct err *err)
{
	AUTO(client_free) struct client *client = client_locate(name, err);

	if (!client || !client_join(client, err) || !ensure_running(client, err) ||
	    !visit(connection, take_ptr(&client), err))
		return false;
	if (keep)
		presence_mark(connection->client->dir, MARK_KEPT);
	if (!agent->needs_port)
		return true;

	bool closed = !json_get(connection->status, "url");

	return (!closed || open_port(connection, err)) &&
	       take_presence(connection, closed, keep, err);
}

/* A sandbox that exists keeps the options that it was made with, but this one guards secrets. */
static void warn_of_new_patterns(const struct agent_connection *connection,
				 const struct args *typed)
{
	AUTO(spec_release) struct sandbox_spec spec = { 0 };
	const struct args *args = with_unapproved_config(typed, &(struct err){ 0 });

	if (!args || !spec_read(&spec, connection->client->dir, &(struct err){ 0 }))
		return;
	for (const char *const *pattern = args_values(args, "hide"); *pattern; pattern++)
		if (!strlist_contains(&spec.grants.hide, *pattern))
			report_warning(
				"the config hides %s, but this sandbox was made without that; "
				"add it with `esq update --hide`",
				*pattern);
}

static bool arrive(struct agent_connection *connection, const struct coding_agent *agent,
		   const struct args *args, bool keep, struct err *err)
{
	AUTO(strlist_release) struct strlist unnamed = { 0 };
	const struct opt *vm_option = vm_option_given(args);
	const char *name = args_operand(args, 1);

	if (vm_option && name)
		return refuse_vm_option(vm_option->name, name, err);
	if (vm_option)
		return start_sandbox(connection, agent, args, keep, err);
	if (client_default_name(name))
		return join_named(connection, name, agent, keep, err);
	if (!unnamed_list(&unnamed, err))
		return false;
	if (find_unnamed(connection, &unnamed))
		return take_presence(connection, false, keep, err);
	return start_sandbox(connection, agent, args, keep, err);
}

static bool find_project(struct agent_connection *connection, struct err *err)
{
	if (!(connection->project = getcwd(NULL, 0)))
		return err_sys(err, errno, "cannot find the current directory");
	if (!utf8_valid(connection->project, strlen(connection->project)))
		return err_set(err, ERR_INVALID, "agents need a directory whose path is UTF-8");

	AUTO(free) char *dir = connect_dir("project", connection->project, err);

	connection->gate = dir ? path_join(dir, "lock") : NULL;
	return dir != NULL;
}

struct agent_connection *agent_connection_open(const struct coding_agent *agent,
					       const struct args *args, bool keep, struct err *err)
{
	AUTO(agent_connection_close) struct agent_connection *connection =
		xcalloc(1, sizeof(*connection));

	connection->presence = -1;

	/* Declared after the connection, so that it is released before agent_connection_close takes
	 * it again. */
	AUTO(close) int gate =
		find_project(connection, err) ? lock_file(connection->gate, LOCK_EX, err) : -1;

	if (gate < 0 || !arrive(connection, agent, args, keep, err))
		return NULL;
	warn_of_new_patterns(connection, args);
	return take_ptr(&connection);
}

static bool close_port(const struct client *client, struct err *err)
{
	AUTO(free) char *presence = path_join(client->dir, PRESENCE_FILE);

	unlink(presence);
	if (!owner_is_alive(client->dir))
		return true;

	AUTO(cJSON_Delete) cJSON *status =
		client_request(client, "DELETE", "/esq/v1/port", NULL, err);

	return status != NULL;
}

static bool depart(struct agent_connection *connection, struct err *err)
{
	AUTO(close) int gate = lock_file(connection->gate, LOCK_EX, err);
	AUTO(close) int presence = take_fd(&connection->presence);
	struct stat info;

	if (gate < 0)
		return false;

	/* The file is unlinked by --keep, and when a server is stopped by other means. */
	if (fstat(presence, &info) < 0 || !info.st_nlink || flock(presence, LOCK_EX | LOCK_NB) < 0)
		return true;
	return connection->client->name ? close_port(connection->client, err)
					: keep_before_stop(connection->client, false, err) &&
						  client_stop(connection->client, false, err);
}

void agent_connection_close(struct agent_connection *connection)
{
	struct err err;

	if (connection->presence >= 0 && !depart(connection, &err))
		report_warning("%s", err.message);
	forget_sandbox(connection);
	free(connection->gate);
	free(connection->project);
	free(connection);
}
