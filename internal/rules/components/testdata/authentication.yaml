apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
jwt:
- issuer:
    url: https://hush.example.com
    audiences: [hush]
  claimMappings:
    username:
      expression: claims.email
  claimValidationRules:
  - expression: claims.?email_verified.orValue(true) == true
