/* Which sandbox a command means. */
#include "sandbox/client.h"
#include "sandbox/named.h"
#include "sandbox/presence.h"
#include "sandbox/unnamed.h"
#include "util/files.h"

static const char *(*name_source)(void);

void client_set_name_source(const char *(*source)(void))
{
	name_source = source;
}

const char *client_default_name(const char *name)
{
	const char *from_environment = getenv("ESQ_SANDBOX");

	if (!name && from_environment && *from_environment)
		return from_environment;
	return !name && name_source ? name_source() : name;
}

static bool find_named(const char *name, struct client **client, struct err *err)
{
	AUTO(free) char *dir = named_find(name, err);

	if (!dir)
		return name == getenv("ESQ_SANDBOX") ? err_hint(err, "unset ESQ_SANDBOX") : false;
	*client = client_new(dir);
	(*client)->name = path_name((*client)->dir);
	return true;
}

static bool find_any(const char *name, struct client **client, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	*client = NULL;
	name = client_default_name(name);
	if (name)
		return find_named(name, client, err);
	if (!unnamed_list(&dirs, err))
		return false;
	if (dirs.count)
		*client = client_new(dirs.items[0]);
	return true;
}

bool client_join(struct client *client, struct err *err)
{
	return !client->name || (client->presence = presence_take(client->dir, err)) >= 0;
}

/* One that cannot make the lock, as on a full disk, may still use the sandbox. */
static struct client *joined(struct client *client)
{
	if (client)
		client_join(client, &(struct err){ 0 });
	return client;
}

static bool check_running(struct client **client, struct err *err)
{
	joined(*client);
	if (!*client || !(*client)->name || owner_is_alive((*client)->dir))
		return true;
	err_set(err, ERR_NOT_RUNNING, "the sandbox '%s' is stopped", (*client)->name);
	err_hint(err, "start it: esq start %s", (*client)->name);
	client_free(take_ptr(client));
	return false;
}

bool client_find(const char *name, struct client **client, struct err *err)
{
	return find_any(name, client, err) && check_running(client, err);
}

struct client *client_locate(const char *name, struct err *err)
{
	struct client *client;

	if (find_any(name, &client, err) && !client) {
		err_set(err, ERR_NO_SUCH_SANDBOX, "no sandbox is running in this directory");
		err_hint(err, "name one that `esq ls` lists, or start one: esq serve --detach");
	}
	return client;
}

struct client *client_use(const char *name, struct err *err)
{
	return joined(client_locate(name, err));
}

struct client *client_require(const char *name, struct err *err)
{
	struct client *client = client_locate(name, err);

	check_running(&client, err);
	return client;
}
