#include "vm/net/proxy/trust.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <pthread.h>

#include "util/files.h"
#include "util/lazy.h"
#include "util/text.h"

#define FILE_LIMIT (16 * MIB)

DEFINE_AUTO(BIO_free, BIO *)

/* One store serves every connection: libcurl would parse the host's roots anew for each. */
struct trust {
	char *extra_file;
	pthread_mutex_t lock;
	X509_STORE *store;
	bool has_host_roots;
};

static size_t add_certificates(X509_STORE *store, const struct buf *data, bool is_pem)
{
	AUTO(BIO_free) BIO *bio = BIO_new_mem_buf(buf_str(data), (int)data->len);
	size_t count = 0;
	X509 *found;

	while ((found = is_pem ? PEM_read_bio_X509(bio, NULL, NULL, "")
			       : d2i_X509_bio(bio, NULL))) {
		count += X509_STORE_add_cert(store, found) == 1;
		X509_free(found);
	}
	ERR_clear_error();
	return count;
}

static bool add_file(X509_STORE *store, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf bytes = { 0 };
	AUTO(buf_release) struct buf text = { 0 };

	if (!read_file(path, FILE_LIMIT, &bytes, err))
		return err_wrap(err, "upstream CA");
	if (add_certificates(store, &bytes, false) ||
	    (read_text_file(path, FILE_LIMIT, &text, err) && add_certificates(store, &text, true)))
		return true;
	err_set(err, ERR_INVALID, "upstream CA: %s holds no certificate", path);
	return err_hint(err, "give a PEM or DER file");
}

struct trust *trust_new(const char *extra_file, struct err *err)
{
	if (extra_file && !lazy_load(LAZY_SSL, err))
		return NULL;

	struct trust *trust = xcalloc(1, sizeof(*trust));

	pthread_mutex_init(&trust->lock, NULL);
	if (!extra_file)
		return trust;
	trust->extra_file = xstrdup(extra_file);
	trust->store = X509_STORE_new();
	if (add_file(trust->store, extra_file, err))
		return trust;
	trust_free(trust);
	return NULL;
}

void trust_free(struct trust *trust)
{
	if (trust->store)
		X509_STORE_free(trust->store);
	pthread_mutex_destroy(&trust->lock);
	free(trust->extra_file);
	free(trust);
}

static X509_STORE *full_store(struct trust *trust)
{
	pthread_mutex_lock(&trust->lock);
	if (!trust->store)
		trust->store = X509_STORE_new();
	if (trust->store && !trust->has_host_roots) {
		/* OpenSSL passes over a file that it cannot open, which would then stay missing. */
		errno = 0;
		X509_STORE_set_default_paths(trust->store);
		trust->has_host_roots = errno != EMFILE && errno != ENFILE;
		X509_STORE_set_flags(trust->store, X509_V_FLAG_PARTIAL_CHAIN);
	}
	pthread_mutex_unlock(&trust->lock);
	return trust->store;
}

static int verify_chain(X509_STORE_CTX *chain, void *context)
{
	struct trust_check *check = context;

	if (X509_verify_cert(chain) == 1)
		return 1;

	X509 *refused = X509_STORE_CTX_get_current_cert(chain);

	if (refused)
		X509_NAME_oneline(X509_get_issuer_name(refused), check->issuer,
				  sizeof(check->issuer));
	return 0;
}

static CURLcode configure_tls(CURL *curl, void *tls_context, void *context)
{
	struct trust_check *check = context;
	X509_STORE *store = full_store(check->trust);

	(void)curl;
	if (!store || !SSL_CTX_set1_verify_cert_store(tls_context, store))
		return CURLE_OUT_OF_MEMORY;
	SSL_CTX_set_cert_verify_callback(tls_context, verify_chain, check);
	return CURLE_OK;
}

static bool curl_shares_our_openssl(void)
{
	const char *backend = curl_version_info(CURLVERSION_NOW)->ssl_version;

	return backend && skip_prefix(backend, "OpenSSL/" OPENSSL_MSTR(OPENSSL_VERSION_MAJOR) ".");
}

void trust_apply(struct trust_check *check, CURL *curl)
{
	check->issuer[0] = '\0';
	if (!curl_shares_our_openssl()) {
		if (check->trust->extra_file) {
			curl_easy_setopt(curl, CURLOPT_CAINFO, check->trust->extra_file);
			curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO, check->trust->extra_file);
		}
		return;
	}
	curl_easy_setopt(curl, CURLOPT_CAINFO, NULL);
	curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(curl, CURLOPT_SSL_CTX_FUNCTION, configure_tls);
	curl_easy_setopt(curl, CURLOPT_SSL_CTX_DATA, check);
}
