"""The webhook: an AdmissionReview comes in, a decision goes out."""
