/* The least that an injector built on CUPTI does: it is told of each driver call. */
#include <cupti.h>

static void ignore(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *call) {}

int InitializeInjection(void) {
    CUpti_SubscriberHandle subscriber;
    return !cuptiSubscribe(&subscriber, ignore, NULL) && !cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
}
