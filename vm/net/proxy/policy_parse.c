#include <ctype.h>

#include "util/files.h"
#include "vm/net/proxy/http.h"
#include "vm/net/proxy/policy.h"

#define LIST_LIMIT 1024
#define GUEST_ENV_LIMIT 128

#define invalid(err, ...) err_set(err, ERR_INVALID, __VA_ARGS__)

static bool check_keys(const cJSON *object, const char *const *known, struct err *err)
{
	if (!cJSON_IsObject(object))
		return invalid(err, "must be an object");

	const char *unknown = json_unknown_key(object, known);

	if (!unknown)
		return true;

	/* The key itself is not repeated: people paste secrets into the wrong place. */
	const char *meant = nearest_word(unknown, known);
	AUTO(strlist_release) struct strlist keys = { 0 };
	int position = 1;

	for (const cJSON *member = object->child; member->string != unknown; member = member->next)
		position++;
	if (meant)
		return invalid(err, "has an unknown key in position %d; did you mean \"%s\"?",
			       position, meant);
	strlist_add_all(&keys, known);

	AUTO(free) char *names = strlist_join(&keys, ", ");

	return invalid(err, "has an unknown key in position %d; the keys are %s", position, names);
}

static const char *read_string(const cJSON *value, const char *key, bool may_be_empty,
			       struct err *err)
{
	const char *text = json_string(value);
	const char *at = text;

	while (at && (unsigned char)*at >= ' ' && *at != 0x7f)
		at++;
	if (!value)
		invalid(err, "%s is required", key);
	else if (!cJSON_IsString(value))
		invalid(err, "%s must be a string", key);
	else if (!at || *at)
		invalid(err, "%s holds a control character", key);
	else if (at == text && !may_be_empty)
		invalid(err, "%s is empty", key);
	else if ((size_t)(at - text) > POLICY_STRING_LIMIT)
		invalid(err, "%s is over 16 KiB", key);
	else
		return text;
	return NULL;
}

static bool read_flag(const cJSON *object, const char *key, bool *out, struct err *err)
{
	const cJSON *value = json_get(object, key);

	*out = cJSON_IsTrue(value);
	return !value || cJSON_IsBool(value) || invalid(err, "%s must be true or false", key);
}

static bool is_method(const char *text)
{
	return text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '\0';
}

static bool is_path(const char *text)
{
	return is_request_target(text) && !strchr(text, '?') && !has_dot_segment(text, false);
}

static bool is_cidr(const char *text)
{
	struct cidr cidr;

	return cidr_parse(text, &cidr);
}

#define PATH_FORM \
	"a path with one leading / and no query, dot segment, space or backslash; " \
	"percent-encode what is not ASCII"

static const struct list_kind {
	const char *key;
	bool (*accepts)(const char *item);
	const char *form;
} list_kinds[] = {
	{ "methods", is_method, "a method in upper case, such as GET" },
	{ "paths", is_path, PATH_FORM },
	{ "pathPrefixes", is_path, PATH_FORM },
	{ "allowCidrs", is_cidr, "an address and a prefix length, such as 10.0.0.0/8" },
};

static bool check_list(const cJSON *list, const struct list_kind *kind, struct err *err)
{
	AUTO(strlist_release) struct strlist seen = { 0 };
	const cJSON *item;

	if (!list)
		return true;
	if (!cJSON_IsArray(list) || !list->child || cJSON_GetArraySize(list) > LIST_LIMIT)
		return invalid(err, "%s must be a list of 1 to %d items, or be left out", kind->key,
			       LIST_LIMIT);
	cJSON_ArrayForEach(item, list) {
		AUTO(free) char *key = xasprintf("%s[%zu]", kind->key, seen.count);
		const char *text = read_string(item, key, false, err);

		if (!text)
			return false;
		if (!kind->accepts(text))
			return invalid(err, "%s must be %s", key, kind->form);
		if (strlist_contains(&seen, text))
			return invalid(err, "%s repeats an earlier item", key);
		strlist_add(&seen, text);
	}
	return true;
}

static const char *set_string(cJSON *object, const char *key, const char *text)
{
	cJSON_DeleteItemFromObjectCaseSensitive(object, key);
	return json_add_string(object, key, text)->valuestring;
}

static bool read_header_name(cJSON *object, struct credential *out, struct err *err)
{
	cJSON *value = json_get(object, "header");
	const char *name = read_string(value, "header", false, err);

	if (!name)
		return false;
	if (!http_is_token(name))
		return invalid(err, "header must be a header's name, such as Authorization");
	if (http_is_hop_field(&(struct http_head){ 0 }, name) ||
	    http_name_in(name, STRINGS("host", "content-length", "expect", "accept-encoding",
				       "content-encoding")))
		return invalid(err, "header names one that the proxy itself sets or removes");
	for (char *at = value->valuestring; *at; at++)
		*at = (char)tolower(*at);
	out->header = name;
	return true;
}

static bool read_secret_source(cJSON *object, const char *dir, struct credential *out,
			       struct err *err)
{
	const cJSON *variable = json_get(object, "secretEnv");
	const cJSON *file = json_get(object, "secretFile");

	if (!variable == !file)
		return invalid(err, "needs either secretEnv or secretFile");
	if (variable) {
		const char *name = out->secret_env = read_string(variable, "secretEnv", false, err);

		return name && (is_variable_name(name, strlen(name)) ||
				invalid(err, "secretEnv must be a variable's name, not its value"));
	}

	const char *path = read_string(file, "secretFile", false, err);

	if (!path)
		return false;

	bool is_relative = path[0] != '/' && !skip_prefix(path, "~/");

	if (is_relative && !dir)
		return invalid(err, "secretFile must be an absolute path");

	AUTO(free) char *absolute = is_relative ? path_join(dir, path) : path_absolute(path, err);

	if (absolute)
		out->secret_file = set_string(object, "secretFile", absolute);
	return absolute != NULL;
}

static bool read_credential(cJSON *object, const char *dir, struct credential *out, struct err *err)
{
	if (!check_keys(object,
			STRINGS("header", "placeholder", "prefix", "secretEnv", "secretFile",
				"optional", "loopbackHttp"),
			err) ||
	    !read_flag(object, "optional", &out->optional, err) ||
	    !read_header_name(object, out, err))
		return false;
	if (!json_get(object, "prefix"))
		set_string(object, "prefix", "");
	out->placeholder = read_string(json_get(object, "placeholder"), "placeholder", false, err);
	if (!out->placeholder)
		return false;
	out->prefix = read_string(json_get(object, "prefix"), "prefix", true, err);
	if (!out->prefix)
		return false;
	if (!is_printable_ascii(out->placeholder) || !is_printable_ascii(out->prefix))
		return invalid(err, "placeholder and prefix must be printable ASCII");
	return read_secret_source(object, dir, out, err);
}

static bool read_origin(const cJSON *object, struct origin *out, struct err *err)
{
	const char *text = read_string(json_get(object, "origin"), "origin", false, err);

	if (!text)
		return false;
	if (strchr(text, '*'))
		return invalid(err, "origin cannot hold a wildcard; use \"subdomains\": true");
	if (!is_printable_ascii(text))
		return invalid(err, "origin must be ASCII; write such a name in its xn-- form");
	if (!origin_from_url(text, out) || !streq(text, out->text))
		return invalid(err,
			       "origin must be like https://example.org or http://10.0.0.1:8080: "
			       "lower case, with no default port, user, path or final slash");
	return true;
}

static bool read_tunnel(const cJSON *object, struct origin *out, struct err *err)
{
	const char *text = read_string(json_get(object, "tunnel"), "tunnel", false, err);

	if (json_unknown_key(object, STRINGS("tunnel", "allowCidrs", "allowPrivate")))
		return invalid(err, "a tunnel is not inspected, so it takes only allowCidrs or "
				    "allowPrivate");
	return text && (origin_from_authority(SCHEME_TCP, text, strlen(text), out) ||
			invalid(err, "tunnel must be a host and a port, such as example.org:22"));
}

static bool read_addresses(const cJSON *object, struct address_rule *out, struct err *err)
{
	const cJSON *list = json_get(object, "allowCidrs");
	const cJSON *item;

	if (!read_flag(object, "allowPrivate", &out->allow_private, err))
		return false;
	if (!list)
		return true;
	if (out->allow_private)
		return invalid(err, "allowCidrs and allowPrivate exclude each other");
	out->cidrs = xcalloc((size_t)cJSON_GetArraySize(list), sizeof(*out->cidrs));
	cJSON_ArrayForEach(item, list)
		cidr_parse(item->valuestring, &out->cidrs[out->cidr_count++]);
	return true;
}

static bool is_loopback_http(const struct origin *origin)
{
	return origin->scheme == SCHEME_HTTP &&
	       (streq(origin->host, "localhost") || streq(origin->host, "127.0.0.1") ||
		streq(origin->host, "::1") || streq(origin->host, HOST_ALIAS));
}

static bool read_rule(cJSON *object, const char *dir, struct rule *rule, struct err *err)
{
	if (!check_keys(object,
			STRINGS("origin", "methods", "paths", "allowCidrs", "credential",
				"subdomains", "pathPrefixes", "allowPrivate", "websocket", "tunnel",
				"publicOnly", PUBLIC_RULE),
			err))
		return false;
	if (json_get(object, PUBLIC_RULE)) {
		rule->is_public = rule->websocket = rule->addresses.not_hosts_network = true;
		return (cJSON_IsTrue(object->child) && !object->child->next) ||
		       invalid(err, PUBLIC_RULE " must be true, and the rule's only key");
	}
	if (!(json_get(object, "tunnel") ? read_tunnel : read_origin)(object, &rule->origin, err))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(list_kinds); i++)
		if (!check_list(json_get(object, list_kinds[i].key), &list_kinds[i], err))
			return false;
	rule->methods = json_get(object, "methods");
	rule->paths = json_get(object, "paths");
	rule->path_prefixes = json_get(object, "pathPrefixes");
	if (!read_addresses(object, &rule->addresses, err) ||
	    !read_flag(object, "publicOnly", &rule->addresses.not_hosts_network, err) ||
	    !read_flag(object, "websocket", &rule->websocket, err) ||
	    !read_flag(object, "subdomains", &rule->subdomains, err))
		return false;
	if (rule->subdomains && rule->origin.is_address)
		return invalid(err, "subdomains needs a name, not an address");

	cJSON *credential = json_get(object, "credential");
	bool loopback_http;

	if (!credential)
		return true;
	if (!read_flag(credential, "loopbackHttp", &loopback_http, err))
		return err_wrap(err, "credential");
	if (rule->origin.scheme != SCHEME_HTTPS &&
	    !(loopback_http && is_loopback_http(&rule->origin)))
		return invalid(err, "a credential needs an https origin");
	return read_credential(credential, dir, &rule->credential, err) ||
	       err_wrap(err, "credential");
}

/* CONNECT could not tell a tunnel from an https origin at the same host and port. */
static bool same_target(const struct origin *a, const struct origin *b)
{
	return (a->scheme == SCHEME_HTTP) == (b->scheme == SCHEME_HTTP) && a->port == b->port &&
	       streq(a->host, b->host);
}

static bool check_unique(const struct rule *rules, size_t index, struct err *err)
{
	for (size_t i = 0; i < index; i++) {
		if (!same_target(&rules[i].origin, &rules[index].origin))
			continue;
		invalid(err, "allow[%zu] repeats the origin of allow[%zu]", index, i);
		if (rules[i].origin.scheme == rules[index].origin.scheme)
			return err_hint(err, "join the two rules");
		return err_hint(err,
				"one host and port can have a tunnel or an https rule, not both");
	}
	return true;
}

static bool read_rules(struct policy *policy, const char *dir, struct err *err)
{
	cJSON *list = json_get(policy->document, "allow");
	int count = cJSON_GetArraySize(list);
	cJSON *item;

	if (!cJSON_IsArray(list))
		return invalid(err, "allow must be a list of rules");
	if (count > POLICY_RULE_LIMIT)
		return invalid(err, "allow has %d rules; the limit is %d", count,
			       POLICY_RULE_LIMIT);
	policy->rules = xcalloc((size_t)count + 1, sizeof(*policy->rules));
	cJSON_ArrayForEach(item, list) {
		size_t index = policy->rule_count++;

		if (!read_rule(item, dir, &policy->rules[index], err))
			return err_wrap(err, "allow[%zu]", index);
		if (!check_unique(policy->rules, index, err))
			return false;
	}
	return true;
}

static bool check_guest_env(const cJSON *variables, struct err *err)
{
	const cJSON *item;

	if (variables &&
	    (!cJSON_IsObject(variables) || cJSON_GetArraySize(variables) > GUEST_ENV_LIMIT))
		return invalid(err, "guestEnv must be an object of at most %d variables",
			       GUEST_ENV_LIMIT);
	cJSON_ArrayForEach(item, variables) {
		size_t len = strlen(item->string);

		if (!is_variable_name(item->string, len) || len > POLICY_STRING_LIMIT)
			return invalid(err, "guestEnv has a key that is not a variable's name");
		if (!read_string(item, item->string, true, err))
			return err_wrap(err, "guestEnv");
	}
	return true;
}

struct policy *policy_parse(const cJSON *document, const char *dir, struct err *err)
{
	AUTO(policy_release) struct policy *policy = xcalloc(1, sizeof(*policy));

	policy->references = 1;
	pthread_mutex_init(&policy->secrets_lock, NULL);
	if (!check_keys(document, STRINGS("allow", "guestEnv"), err)) {
		err_wrap(err, "the top level");
		return NULL;
	}
	policy->document = cJSON_Duplicate(document, true);
	if (!read_rules(policy, dir, err) ||
	    !check_guest_env(json_get(policy->document, "guestEnv"), err))
		return NULL;
	return take_ptr(&policy);
}
