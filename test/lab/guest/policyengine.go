package guest

import (
	"encoding/json"
	"net/http"
	"path/filepath"
)

// servePolicy is a stand-in for a policy engine. Its certificate and key are in dir, as a Secret of type TLS has them.
func servePolicy(dir string) error {
	return http.ListenAndServeTLS(":8443", filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"), http.HandlerFunc(review))
}

// review does without the API's types, which would make every image of the lab ten times as large.
func review(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Request struct {
			UID    string
			Object struct {
				Metadata struct{ Labels map[string]string }
			}
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_, forbidden := asked.Request.Object.Metadata.Labels[ForbiddenLabel]
	// The API server may have been killed meanwhile.
	_ = json.NewEncoder(w).Encode(map[string]any{
		"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"response": map[string]any{"uid": asked.Request.UID, "allowed": !forbidden},
	})
}
