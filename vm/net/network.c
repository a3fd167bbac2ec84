#include "vm/net/network.h"

#include <ctype.h>
#include <poll.h>

#include "image/store.h"
#include "mux/guest_network.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/mounts/exposure.h"
#include "vm/net/ports/ports.h"
#include "vm/net/ports/spec.h"
#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/events.h"
#include "vm/net/proxy/proxy.h"
#include "vm/net/proxy/rules.h"
#include "vm/net/proxy/secrets.h"
#include "vm/vm.h"

#define GUEST_PROXY_URL "http://127.0.0.1:3128"

struct network {
	bool nic;
	char *policy_file; /* absolute, or NULL */
	const char *ca_file;
	struct proxy *proxy;
	struct ports *ports;
};

static const char *const proxy_variables[] = {
	"HTTP_PROXY=" GUEST_PROXY_URL,
	"HTTPS_PROXY=" GUEST_PROXY_URL,
	"http_proxy=" GUEST_PROXY_URL,
	"https_proxy=" GUEST_PROXY_URL,
	"NODE_USE_ENV_PROXY=1",
	"SSL_CERT_FILE=" GUEST_CA_BUNDLE,
	"REQUESTS_CA_BUNDLE=" GUEST_CA_BUNDLE,
	"CURL_CA_BUNDLE=" GUEST_CA_BUNDLE,
	"NODE_EXTRA_CA_CERTS=" GUEST_CA_BUNDLE,
};

/* For tools that heed none of the above. A policy's guestEnv may have set these before we did. */
static const char *const tool_variables[] = {
	"GIT_SSL_CAINFO=" GUEST_CA_BUNDLE,    "PIP_CERT=" GUEST_CA_BUNDLE,
	"CARGO_HTTP_CAINFO=" GUEST_CA_BUNDLE, "AWS_CA_BUNDLE=" GUEST_CA_BUNDLE,
	"DENO_CERT=" GUEST_CA_BUNDLE,         "APT_CONFIG=" GUEST_APT_CONFIG,
	"SYSTEM_WGETRC=" GUEST_WGET_CONFIG,
};

/* Takes the document. */
static struct policy *parse_and_free(cJSON *document, const char *dir, struct err *err)
{
	struct policy *policy = document ? policy_parse(document, dir, err) : NULL;

	cJSON_Delete(document);
	return policy;
}

/* A project's policy is copied into the state folder, which may have been moved since. */
static char *find_policy_file(const char *file, struct err *err)
{
	AUTO(free) char *path = path_absolute(file, err);
	AUTO(free) char *dir = path ? path_parent(path) : NULL;

	if (!path || path_exists(path) || !has_suffix(dir, "/esq/" STORE_POLICIES))
		return take_ptr(&path);

	AUTO(free) char *copies = store_state_path(STORE_POLICIES, err);

	return copies ? path_join(copies, path_name(path)) : NULL;
}

static cJSON *read_policy_file(const char *file, struct err *err)
{
	AUTO(free) char *path = find_policy_file(file, err);

	if (!path)
		return NULL;

	AUTO(free) char *dir = path_parent(path);
	cJSON *document = json_read_file(path, POLICY_SIZE_LIMIT, err);

	if (!document)
		return NULL;

	AUTO(policy_release) struct policy *policy = parse_and_free(document, dir, err);

	if (policy)
		return cJSON_Duplicate(policy->document, true);
	err_wrap(err, "%s", file);
	return NULL;
}

static cJSON *empty_policy(void)
{
	cJSON *document = cJSON_CreateObject();

	json_add_array(document, "allow");
	return document;
}

static bool lay_rules_over(cJSON *document, const cJSON *rules, struct err *err)
{
	cJSON *own = cJSON_CreateObject(), *rule;

	json_add(own, "allow", cJSON_Duplicate(rules, true));

	AUTO(policy_release) struct policy *checked = parse_and_free(own, NULL, err);

	if (!checked)
		return err_wrap(err, "the sandbox's own rules");
	cJSON_ArrayForEach(rule, json_get(checked->document, "allow"))
		rules_put(json_get(document, "allow"), rule);
	return true;
}

static struct policy *make_policy(const struct network_options *options, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *document =
		options->policy_file ? read_policy_file(options->policy_file, err) : empty_policy();

	if (!document)
		return NULL;
	for (const char *const *words = options->allow; words && *words; words++)
		if (!allow_add(document, *words, err))
			return NULL;
	if (options->agent_needs && !allow_add(document, options->agent_needs, err))
		return NULL;
	for (const char *const *url = options->mirrors; url && *url; url++)
		if (!allow_add_mirror(document, *url, err))
			return NULL;
	for (const char *const *words = options->denied; words && *words; words++)
		if (!allow_remove(document, *words, false, err))
			return NULL;
	if (options->rules && !lay_rules_over(document, options->rules, err))
		return NULL;
	return parse_and_free(take_ptr(&document), NULL, err);
}

cJSON *network_policy(const struct network_options *options, struct err *err)
{
	AUTO(policy_release) struct policy *policy = make_policy(options, err);

	return policy ? cJSON_Duplicate(policy->document, true) : NULL;
}

static struct proxy *make_proxy(const struct network_options *options, struct err *err)
{
	AUTO(policy_release) struct policy *policy = make_policy(options, err);
	const struct proxy_config config = {
		.policy = policy,
		.ca_file = options->ca_file,
		.upstream_proxy = given_or_env(options->upstream_proxy, "ESQ_UPSTREAM_PROXY"),
		.upstream_ca = given_or_env(options->upstream_ca, "ESQ_UPSTREAM_CA"),
	};

	if (policy && !secrets_check(policy, err)) {
		err_wrap(err, "%s", options->policy_file ? options->policy_file : "the policy");
		return NULL;
	}
	return policy ? proxy_new(&config, err) : NULL;
}

bool network_needs_proxy(const struct network_options *options)
{
	return options->proxy || options->policy_file || options->agent_needs ||
	       cJSON_GetArraySize(options->rules) || (options->allow && *options->allow) ||
	       (options->mirrors && *options->mirrors);
}

struct network *network_create(const struct network_options *options, struct err *err)
{
	AUTO(network_destroy) struct network *network = xcalloc(1, sizeof(*network));
	bool wants_proxy = network_needs_proxy(options);

	network->nic = options->nic;
	network->ca_file = options->ca_file;
	if (wants_proxy && !(network->proxy = make_proxy(options, err)))
		return NULL;
	if (options->policy_file &&
	    !(network->policy_file = find_policy_file(options->policy_file, err)))
		return NULL;
	if (!(network->ports = ports_create(options->published, options->guest_ports, err)))
		return NULL;
	if (wants_proxy && options->nic)
		report_warning(
			"with --network full the guest can go round the proxy and its policy");
	return take_ptr(&network);
}

static bool refuse_if_shown(const struct mount_grants *mounts, const char *file, struct err *err)
{
	if (exposure_of(mounts, file) != EXPOSED_NOT) {
		err_set(err, ERR_CONFLICT, "a mount would give the guest the secret file %s", file);
		return err_hint(err, "move it, and any link on the way to it, out of the shared "
				     "folder, or cover it with --hide");
	}

	AUTO(free) char *link = find_shown_hard_link(mounts, file);

	if (!link)
		return true;
	err_set(err, ERR_CONFLICT, "a mount would give the guest the secret file %s, as %s", file,
		link);
	return err_hint(err, "remove that hard link, or add --hide %s", path_name(link));
}

/* Nobody chose where the key is kept, so a mount of the home folder is not refused for it. */
static bool hide_ca_key(const char *file, struct mount_grants *mounts, struct err *err)
{
	if (!file || exposure_of(mounts, file) == EXPOSED_NOT)
		return true;
	if (!strlist_contains(&mounts->globs.patterns[GLOB_HIDE], path_name(file)))
		report_warning("a mount holds esq's state, so every file named %s is hidden",
			       path_name(file));
	return globs_add(&mounts->globs, GLOB_HIDE, path_name(file), err);
}

bool network_judge_mounts(const struct network *network, struct policy *policy,
			  struct mount_grants *mounts, struct err *err)
{
	if (!network->proxy)
		return true;

	AUTO(policy_release) struct policy *held =
		policy ? policy_retain(policy) : proxy_policy(network->proxy);

	for (size_t i = 0; i < held->rule_count; i++) {
		const char *file = held->rules[i].credential.secret_file;

		if (file && !refuse_if_shown(mounts, file, err))
			return false;
	}
	if (!policy && network->policy_file &&
	    exposure_of(mounts, network->policy_file) == EXPOSED_TO_WRITE)
		report_warning("the guest can edit %s, which the next start obeys; move it out of "
			       "the shared folder, or add --hide %s",
			       network->policy_file, path_name(network->policy_file));
	return hide_ca_key(network->ca_file, mounts, err);
}

void network_destroy(struct network *network)
{
	if (!network)
		return;
	ports_free(network->ports);
	proxy_free(network->proxy);
	free(network->policy_file);
	free(network);
}

/* Tools differ in the spelling that they read, so one stands for both. */
static void add_bypass(struct strlist *env, const cJSON *variables)
{
	const char *const *names = STRINGS("NO_PROXY", "no_proxy");

	for (size_t i = 0; names[i]; i++) {
		const char *own = json_string(json_get(variables, names[i]));
		const char *other = json_string(json_get(variables, names[!i]));
		AUTO(free) char *assignment = xasprintf("%s=%s", names[i],
							own     ? own
							: other ? other
								: "");

		strlist_put_env(env, assignment);
	}
}

void network_add_proxy_env(struct strlist *env)
{
	add_bypass(env, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(tool_variables); i++)
		strlist_put_env(env, tool_variables[i]);
	for (size_t i = 0; i < ARRAY_SIZE(proxy_variables); i++)
		strlist_put_env(env, proxy_variables[i]);
}

bool network_has_policy_env(struct network *network)
{
	AUTO(policy_release) struct policy *policy =
		network->proxy ? proxy_policy(network->proxy) : NULL;

	return policy && cJSON_GetArraySize(json_get(policy->document, "guestEnv"));
}

void network_add_env(struct network *network, struct strlist *env)
{
	if (!network->proxy)
		return;

	AUTO(policy_release) struct policy *policy = proxy_policy(network->proxy);
	const cJSON *variables = json_get(policy->document, "guestEnv");
	const cJSON *variable;

	for (size_t i = 0; i < ARRAY_SIZE(tool_variables); i++)
		strlist_put_env(env, tool_variables[i]);
	cJSON_ArrayForEach(variable, variables) {
		AUTO(free) char *assignment =
			xasprintf("%s=%s", variable->string, variable->valuestring);

		strlist_put_env(env, assignment);
	}
	add_bypass(env, variables);
	for (size_t i = 0; i < ARRAY_SIZE(proxy_variables); i++)
		strlist_put_env(env, proxy_variables[i]);
}

static void accept_connection(int socket, void *proxy)
{
	proxy_serve(proxy, socket);
}

static int dial_guest(uint32_t address, uint16_t port, void *vm)
{
	return vm_connect_if_served(vm, address, port, &(struct err){ 0 });
}

static void warn_of_lost_variables(struct proxy *proxy)
{
	AUTO(policy_release) struct policy *policy = proxy_policy(proxy);
	const cJSON *variables = json_get(policy->document, "guestEnv");

	for (size_t i = 0; i < ARRAY_SIZE(proxy_variables); i++) {
		const char *ours = proxy_variables[i];
		AUTO(free) char *name = xstrndup(ours, strcspn(ours, "="));
		const char *theirs = json_string(json_get(variables, name));

		if (theirs && !streq(theirs, ours + strlen(name) + 1))
			report_warning(
				"guestEnv.%s has no effect, since the proxy sets it; take it "
				"out, or give it to a command with --env",
				name);
	}
}

static bool attach_proxy(struct proxy *proxy, struct vm *vm, struct err *err)
{
	const struct ca *ca = proxy_ca(proxy, err);

	warn_of_lost_variables(proxy);
	proxy_set_guest(proxy, (struct guest_dialer){ dial_guest, vm });
	return ca && vm_trust_ca(vm, ca_certificate(ca), err) &&
	       vm_listen(vm, GUEST_PROXY_PORT, accept_connection, proxy, err);
}

bool network_raise_nic(struct network *network, struct vm *vm, struct err *err)
{
	return !network->nic || vm_task(vm, STRINGS("raise-nic"), NULL, 0, NULL, err) ||
	       err_wrap(err, "cannot set up --network full");
}

bool network_attach(struct network *network, struct vm *vm, struct err *err)
{
	if (!network_raise_nic(network, vm, err))
		return false;
	if (network->proxy && !attach_proxy(network->proxy, vm, err))
		return err_wrap(err, "cannot set up the proxy");
	return ports_attach(network->ports, vm, err);
}

struct ports *network_ports(const struct network *network)
{
	return network->ports;
}

bool network_has_nic(const struct network *network)
{
	return network->nic;
}

struct proxy *network_proxy(const struct network *network)
{
	return network->proxy;
}

bool network_all_succeeded(const struct network *network, struct err *err)
{
	return !network->proxy || !event_log_last_failure(proxy_events(network->proxy), err);
}

void network_report_refusal(const struct network *network)
{
	struct err cause;

	if (!network_all_succeeded(network, &cause))
		report_note("proxy: %s%s%s", cause.message, *cause.hint ? "; " : "", cause.hint);
}

static bool send_probe(int socket, const char *url)
{
	AUTO(free) char *request = xasprintf("HEAD %s HTTP/1.0\r\n\r\n", url);
	char *authority = strstr(request, "://");
	const char *path = authority ? authority + 3 + strcspn(authority + 3, "/ ") : request;

	for (char *at = request + strlen("HEAD "); at < path; at++)
		*at = (char)tolower((unsigned char)*at);
	return write_all(socket, request, strlen(request));
}

int network_probe(const struct network_options *options, const char *url, int64_t timeout_ms,
		  struct err *err)
{
	AUTO(network_destroy) struct network *network = xcalloc(1, sizeof(*network));
	char line[sizeof("HTTP/1.1 200")] = "";
	uint64_t status;
	int ends[2];

	if (!(network->proxy = make_proxy(options, err)))
		return -1;
	if (!os_socketpair(ends)) {
		err_sys(err, errno, "cannot reach %s", url);
		return -1;
	}

	AUTO(close) int socket = ends[0];

	proxy_serve(network->proxy, ends[1]);
	if (!send_probe(socket, url) || !wait_fd(socket, POLLIN, now_ms() + timeout_ms) ||
	    read_full(socket, line, sizeof(line) - 1) < 0 ||
	    !parse_uint(line + strlen("HTTP/1.1 "), 100, 999, &status)) {
		err_set(err, ERR_TIMEOUT, "%s gave no answer in time", url);
		return -1;
	}
	return network_all_succeeded(network, err) ? (int)status : -1;
}
