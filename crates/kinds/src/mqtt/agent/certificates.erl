%% Runs in an EMQX node. `reload` rereads its TLS files, and `evict` kicks its clients whose certificates are revoked.
%% The agent binds Task, Lists (the paths of the revocation lists) and Examples (those of the check certificates).
Read = fun(Paths, Type) ->
    [Der || Path <- Paths, {ok, Pem} <- [file:read_file(Path)], {T, Der, _} <- public_key:pem_decode(Pem), T =:= Type]
end,
Crls = Read(Lists, 'CertificateList'),
case Task of
    reload ->
        ssl:clear_pem_cache(),
        %% EMQX looks a list up by the URL in a certificate, and by the issuer if there is no URL or no answer.
        Urls = [
            Url
         || Der <- Read(Examples, 'Certificate'),
            {'DistributionPoint', {fullName, Names}, _, _} <- public_key:pkix_dist_points(Der),
            {uniformResourceIdentifier, "http:" ++ _ = Url} <- Names
        ],
        [
            begin emqx_ssl_crl_cache:delete(Url), emqx_ssl_crl_cache:insert(Url, {der, Crls}) end
         || Crls =/= [], Url <- lists:usort(["http://brokerkeeper.invalid/" | Urls])
        ];
    evict ->
        Revoked = sets:from_list([
            {element(2, Entry), public_key:pkix_crl_issuer(Crl)}
         || Crl <- Crls,
            Entries <- [element(7, element(2, public_key:der_decode('CertificateList', Crl)))],
            is_list(Entries),
            Entry <- Entries
        ]),
        [
            emqx_cm:kick_session(ClientId, Pid)
         || {ClientId, Pid} <- ets:tab2list(emqx_channel),
            #{transport := Transport, socket := Socket} <- [catch emqx_connection:get_state(Pid)],
            Der <- [catch Transport:peercert(Socket)],
            is_binary(Der),
            Signed <- [element(2, public_key:pkix_decode_cert(Der, otp))],
            sets:is_element({element(3, Signed), public_key:pkix_normalize_name(element(5, Signed))}, Revoked)
        ]
end,
done.
